result:
  shard/classification-pseudo-test-8e7157a68730:
    items: aee377f5cd96
    summary: {facts: 4, items: 4, label_left_out: 0, other_documents: 0, past_limit: 0, sentences: 4,
      without_items: 0}
  shard/classification-pseudo-train-81b717ea8827:
    items: e91767293456
    summary: {facts: 6, items: 6, label_left_out: 0, other_documents: 0, past_limit: 0, sentences: 6,
      without_items: 0}
  shard/sbd-grammar-dev-902daf372e1a:
    items: a38b3ecc9d06
    summary: {facts: 15, items: 6, label_left_out: 0, other_documents: 0, past_limit: 71, sentences: 254,
      without_items: 0}
  shard/sbd-grammar-test-5dc8cccbebd6:
    items: e612d65c63d9
    summary: {facts: 10, items: 4, label_left_out: 0, other_documents: 0, past_limit: 177, sentences: 565,
      without_items: 0}
version: 1
