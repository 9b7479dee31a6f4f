result:
  absent_labels: []
  in_dev: 1
  in_others: 0
  in_train: 2
  items: 5
  trivial: 0.25
  unseen_facts: 0
  unseen_labels: []
version: 1
