# The word lists, phrases, instructions and sample are model-written.
# No native speaker has checked them.
iso3: nld
fineweb2: nld_Latn
alphabet: abcdefghijklmnopqrstuvwxyz
marks: ".,\"'„“”‚‘’"
abbreviations: bijv. bv. ca. d.w.z. dhr. dr. m.b.t. mevr. nr. o.a. prof. zgn.

stop_words: >
  aan al alle alles als altijd andere ben bent bij daar dan dat de deze die dit doen doet door dus
  echter een elk elke en er geen geweest haar had hadden heb hebben hebt heeft hem hen het hier hij
  hoe hun iemand iets ik in is je jij jou jouw jullie kan kon kunnen maar me meer men met mij mijn
  moet moeten na naar niet niets nog nu of om omdat onder ons onze ook op over sinds te tegen
  terwijl tijdens toch toen tot tussen u uit uw van veel voor waar wanneer want waren was wat we wel
  welke werd werden wie wij wil word worden wordt zal ze zelf zich zij zijn zo zoals zonder zou
  zouden zullen

phrases:
  answer: ["Antwoord:", "Oplossing:"]
  question: ["Vraag:"]
  options: ["Opties:"]
  first_part: [Begin, Aanhef]
  last_part: [Einde, Slot]

instructions:
  char_count:
    - Hoeveel tekens telt de tekst zonder witruimte?
    - Tel de tekens zonder witruimte.
  char_count.spaces:
    - Hoeveel tekens telt de tekst met witruimte?
    - Tel de tekens met witruimte.
  masked_char:
    - Enkele letters zijn verborgen. Schrijf de tekst voluit.
    - Vul de verborgen letters in.
  space:
    - De spaties ontbreken. Zet ze terug.
    - Scheid de woorden van de tekst weer.
  typo:
    - Enkele letters zijn fout. Schrijf de tekst goed.
    - Verbeter de typefouten.
  last:
    - Welk van de twee eindes hoort bij de tekst?
    - Kies het einde van de laatste zin.
  masked_word:
    - Enkele woorden zijn verborgen. Schrijf de tekst voluit.
    - Vul de verborgen woorden in.
  random:
    - Enkele woorden zijn vervangen. Herstel de tekst.
    - Vervang de woorden die niet passen.
  shuffle:
    - Enkele woorden zijn verwisseld. Herstel de tekst.
    - Verbeter de woordvolgorde.
  token_type.content:
    - Hoeveel inhoudswoorden heeft de tekst?
    - Tel de inhoudswoorden.
  token_type.stop:
    - Hoeveel stopwoorden heeft de tekst?
    - Tel de stopwoorden.
  token_type.number:
    - Hoeveel getallen in cijfers heeft de tekst?
    - Tel de getallen in cijfers.
  token_type.punctuation:
    - Hoeveel leestekens heeft de tekst?
    - Tel de leestekens.
  deletion.intruder:
    - Eén zin komt uit een andere tekst. Geef alleen die zin.
    - Welke zin hoort er niet bij?
  deletion.original:
    - Eén zin hoort er niet bij. Schrijf de tekst zonder die zin.
    - Laat de vreemde zin weg.
  reordering:
    - De zinnen staan door elkaar. Orden ze.
    - Zet de zinnen in de juiste volgorde.
  fill_middle:
    - Schrijf het deel tussen de twee stukken.
    - Het midden van de tekst ontbreekt. Vul het aan.
  half:
    - Schrijf de tweede helft van de tekst.
    - De tekst stopt halverwege. Maak hem af.
  one:
    - Schrijf een tekst die met dit woord begint.
    - Alleen het eerste woord is over. Geef de hele tekst.
  punctuation:
    - Zet de leestekens en hoofdletters terug.
    - Voorzie de tekst van leestekens en hoofdletters.

sample:
  - >-
    De veerboot bracht o.a. 212 reizigers over het IJ. „Is dat de overkant al?” vroeg een kind.
    Niemand wist het. Boven het water hing mist, en de meeuwen sliepen nog.
  - >-
    Gist heeft warmte en tijd nodig. Meng 500 g meel met 3,5 lepels olie. Eén ei is genoeg 👩‍🍳 voor
    twee broden. Na een uur gaan ze in de hete oven van het café.
