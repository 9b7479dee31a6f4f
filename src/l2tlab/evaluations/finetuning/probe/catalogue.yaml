wordnet:
  licence: WordNet 3.0 licence
  citation: "Miller (1995). WordNet: A Lexical Database for English. As packaged by NLTK."
  base_url: https://raw.githubusercontent.com/nltk/nltk_data/550b6625bcef1f2abff2ff770a5a0d272c9c6b2a/packages/corpora/
  files:
    wordnet.zip: cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59
