iso3: eng
alphabet: abcdefghijklmnopqrstuvwxyz
code_points: true  # as the published tasks count

# NLTK's English stop list (179 words), which the published tasks use.
stop_words: >
  a about above after again against ain all am an and any are aren aren't as at be because been
  before being below between both but by can couldn couldn't d did didn didn't do does doesn
  doesn't doing don don't down during each few for from further had hadn hadn't has hasn hasn't
  have haven haven't having he her here hers herself him himself his how i if in into is isn isn't
  it it's its itself just ll m ma me mightn mightn't more most mustn mustn't my myself needn
  needn't no nor not now o of off on once only or other our ours ourselves out over own re s same
  shan shan't she she's should should've shouldn shouldn't so some such t than that that'll the
  their theirs them themselves then there these they this those through to too under until up ve
  very was wasn wasn't we were weren weren't what when where which while who whom why will with won
  won't wouldn wouldn't y you you'd you'll you're you've your yours yourself yourselves

phrases:
  answer: ["Answer:", "Response:"]
  question: ["Question:"]
  options: ["Options:"]
  first_part: [Beginning, Start]
  last_part: [Ending, Finish]

instructions:
  char_count:
    - How many characters does the passage have, leaving out white space?
    - Count the characters of the passage. White space does not count.
    - Give the length of the passage in characters, without its white space.
    - Ignoring white space, how many characters long is the passage?
  char_count.spaces:
    - How many characters does the passage have, white space included?
    - Count the characters of the passage. White space counts too.
    - Give the length of the passage in characters, with its white space.
    - Counting white space, how many characters long is the passage?
  masked_char:
    - Some letters are hidden. Write the passage out in full.
    - Each symbol covers one letter. Give the whole passage.
    - Bring back the letters that were covered up.
  space:
    - The spaces are gone. Write the passage with its spaces.
    - Separate the words of the passage again.
    - Put a space wherever one is missing.
  typo:
    - Some letters are wrong. Write the passage correctly.
    - Mend the spelling of the passage.
    - Copy the passage without its typing slips.
  last:
    - Which of the two endings belongs to the passage?
    - Pick the words that finish the last sentence.
    - One of the two endings is the real one. Give it.
  masked_word:
    - Some words are hidden. Write the passage out in full.
    - Each symbol covers one word. Give the whole passage.
    - Bring back the words that were covered up.
  random:
    - Some words were exchanged for unrelated ones. Write the passage as it was.
    - Undo the word substitutions in the passage.
    - Copy the passage with the right word in place of each stray one.
  shuffle:
    - Some words have traded places. Write the passage as it was.
    - Move each misplaced word back to where it belongs.
    - Mend the word order of the passage.
  token_type.content:
    - How many content words does the passage have?
    - Count the content words of the passage.
    - Give the number of words that are neither stop words nor numbers.
  token_type.stop:
    - How many stop words does the passage have?
    - Count the stop words of the passage.
    - Give the number of words that are stop words.
  token_type.number:
    - How many numbers written in digits does the passage have?
    - Count the numbers that the passage writes in digits.
    - Give the number of words that are made of digits.
  token_type.punctuation:
    - How many punctuation marks does the passage have?
    - Count the punctuation marks of the passage.
    - Give the number of characters that are punctuation.
  deletion.intruder:
    - One sentence comes from elsewhere. Write that sentence alone.
    - Which sentence does not belong? Give only that sentence.
    - Quote just the sentence that was slipped into the passage.
  deletion.original:
    - One sentence comes from elsewhere. Write the passage without it.
    - Copy the passage, leaving out the sentence that does not belong.
    - Give the passage as it was before a sentence was slipped in.
  reordering:
    - The sentences are out of order. Write the passage as it was.
    - Arrange the sentences so that the passage reads properly.
    - Mend the order of the sentences.
  fill_middle:
    - Write the part that belongs between the two pieces.
    - The middle of the passage is missing. Give it.
    - Join the two pieces by writing what lies between them.
  half:
    - Write the second half of the passage.
    - The passage stops halfway. Give the rest.
    - Carry on from where the passage breaks off.
  one:
    - Write a passage that opens with the given word.
    - Only the first word is left. Give the whole passage.
    - Starting with that word, write the passage.
  punctuation:
    - Put back the punctuation and the capital letters.
    - Some marks and capitals are gone. Write the passage as it was.
    - Punctuate the passage.
