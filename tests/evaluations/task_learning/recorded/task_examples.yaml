result:
- examples: {half: 4, typo: 4}
- 1feba679ac31
version: 1
