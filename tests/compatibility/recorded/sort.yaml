result:
  shard/sort0-1601c0eda609: {documents_read: 500, duplicates: 102, empty: 0, held_out_bytes: 23, held_out_documents: 1,
    past_size_limit: 48, training_bytes: 2356, training_documents: 102}
  shard/sort1-03000ea11957: {duplicates: 98, held_out_bytes: 162, held_out_documents: 7, past_size_limit: 35,
    training_bytes: 2459, training_documents: 107}
version: 1
