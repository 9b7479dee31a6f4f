# The word lists, phrases, instructions and sample are model-written.
# No native speaker has checked them.
iso3: deu
fineweb2: deu_Latn
alphabet: abcdefghijklmnopqrstuvwxyzäöüß
marks: ".,\"'„“”‚‘’«»‹›"
ordinal_dot: true
capital_nouns: true
abbreviations: bzw. ca. chr. evtl. ggf. inkl. jh. mio. mrd. nr. sog. st. vgl.

stop_words: >
  ab aber alle allem allen aller alles als also am an andere anderen auch auf aus bei beim bin bis
  bist da dabei damit dann darauf das dass daß dazu dein deine dem den denen denn der deren des
  dessen dich die dies diese diesem diesen dieser dieses dir doch dort du durch ein eine einem einen
  einer eines einige er es etwas euch euer für gegen gewesen hab habe haben hat hatte hatten hätte
  hier hinter ich ihm ihn ihnen ihr ihre ihrem ihren ihrer ihres im in indem ins ist jede jedem
  jeden jeder jedes jedoch jene kann kein keine keinen können konnte könnte man mehr mein meine mich
  mir mit muss muß müssen nach neben nicht nichts noch nun nur ob oder ohne schon sehr sein seine
  seinem seinen seiner seines seit selbst sich sie sind so soll sollte sondern sowie über um und uns
  unser unsere unter viel vom von vor während war wäre waren was weil welche welcher welches wenn
  wer werden wie wieder will wir wird wo worden wurde würde wurden zu zum zur zwar zwischen

phrases:
  answer: ["Antwort:", "Lösung:"]
  question: ["Frage:"]
  options: ["Auswahl:"]
  first_part: [Anfang, Beginn]
  last_part: [Ende, Schluss]

instructions:
  char_count:
    - Wie viele Zeichen hat der Text ohne Leerraum?
    - Zähle die Zeichen ohne Leerraum.
  char_count.spaces:
    - Wie viele Zeichen hat der Text samt Leerraum?
    - Zähle die Zeichen samt Leerraum.
  masked_char:
    - Einige Buchstaben sind verdeckt. Schreibe den Text aus.
    - Ergänze die verdeckten Buchstaben.
  space:
    - Die Leerzeichen fehlen. Setze sie wieder ein.
    - Trenne die Wörter des Textes wieder.
  typo:
    - Einige Buchstaben sind falsch. Schreibe den Text richtig.
    - Verbessere die Tippfehler.
  last:
    - Welches der beiden Enden gehört zum Text?
    - Wähle das Ende des letzten Satzes.
  masked_word:
    - Einige Wörter sind verdeckt. Schreibe den Text aus.
    - Ergänze die verdeckten Wörter.
  random:
    - Einige Wörter wurden ersetzt. Stelle den Text wieder her.
    - Ersetze die unpassenden Wörter.
  shuffle:
    - Einige Wörter sind vertauscht. Stelle den Text wieder her.
    - Berichtige die Wortstellung.
  token_type.content:
    - Wie viele Inhaltswörter hat der Text?
    - Zähle die Inhaltswörter.
  token_type.stop:
    - Wie viele Stoppwörter hat der Text?
    - Zähle die Stoppwörter.
  token_type.number:
    - Wie viele Zahlen in Ziffern hat der Text?
    - Zähle die Zahlen in Ziffern.
  token_type.punctuation:
    - Wie viele Satzzeichen hat der Text?
    - Zähle die Satzzeichen.
  deletion.intruder:
    - Ein Satz stammt aus einem anderen Text. Nenne nur ihn.
    - Welcher Satz gehört nicht dazu?
  deletion.original:
    - Ein Satz gehört nicht dazu. Schreibe den Text ohne ihn.
    - Lass den fremden Satz weg.
  reordering:
    - Die Sätze sind durcheinander. Ordne sie.
    - Bringe die Sätze in die richtige Reihenfolge.
  fill_middle:
    - Schreibe den Teil zwischen den beiden Stücken.
    - Die Mitte des Textes fehlt. Ergänze sie.
  half:
    - Schreibe die zweite Hälfte des Textes.
    - Der Text bricht in der Mitte ab. Setze ihn fort.
  one:
    - Schreibe einen Text mit diesem ersten Wort.
    - Nur das erste Wort ist übrig. Schreibe den Text.
  punctuation:
    - Stelle Satzzeichen und Großschreibung wieder her.
    - Ergänze Satzzeichen und Großbuchstaben.

sample:
  - >-
    Im 19. Jahrhundert fuhr die Fähre ca. 12 Mal am Tag über den Fluss. „Ist das die große Straße?“,
    fragte ein Kind. Niemand wußte es. Über dem Wasser lag Nebel, und die Möwen schliefen noch.
  - >-
    Hefe braucht Wärme und Zeit. Man mischt 500 g Mehl mit 3,5 Löffeln Öl. Äpfel süßen den Teig
    👩‍🍳 von selbst. Nach einer Stunde kommt er in den heißen Ofen.
