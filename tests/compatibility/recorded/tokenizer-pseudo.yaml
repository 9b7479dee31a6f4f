result:
  summary: {size: 82, start_id: 0, unknown_id: 1}
  vocabulary: 24547ffc2f29
version: 1
