result:
  shard/partition0-c711bf1a3a79: {bytes: 4730, documents_read: 200, empty: 0, lowest_draw: 48055878}
  shard/partition1-5f043ad0aa9d: {bytes: 6920, documents_read: 300, empty: 0, lowest_draw: 9901527}
version: 1
