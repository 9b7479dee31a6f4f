result:
  bits_per_byte: [3.633728, 3.430339]
  chosen: {learning_rate: 0.01}
  id: evaluate/choice-46efa103a68d
version: 1
