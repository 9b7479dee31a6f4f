result:
  shard/cut-e4ed60709f50: {documents_read: 500, empty: 0, last_id: b7b2ffffffffffffffffffffffffffff, threshold: 214748400.0}
version: 1
