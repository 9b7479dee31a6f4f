result: {evaluate/part0-search-a52ea677d3c5: '{"format": 1, "results": [[" \u00e9mile counts 16 sheep
    ", " \u00e9mile counts 7 sheep . . "]]}', evaluate/part1-search-7d86af8037dd: '{"format": 1, "results":
    [[" \u00e9mile counts 16 sheep ", " \u00e9mile counts 21 sheep . ", " \u00e9mile counts 83 sheep "]]}'}
version: 1
