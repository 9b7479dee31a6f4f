result: {evaluate/part0-search-d85317b71384: '{"format": 1, "results": [[" \u00e9mile counts 16 sheep
    ", " \u00e9mile counts 7 sheep . . "]]}', evaluate/part1-search-0a0b0550108c: '{"format": 1, "results":
    [[" \u00e9mile counts 16 sheep ", " \u00e9mile counts 21 sheep . ", " \u00e9mile counts 83 sheep "]]}'}
version: 1
