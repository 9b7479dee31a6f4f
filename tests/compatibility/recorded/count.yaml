result: {tokens: 27454, words: 12021}
version: 1
