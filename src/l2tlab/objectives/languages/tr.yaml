# The word lists, phrases, instructions and sample are model-written.
# No native speaker has checked them.
iso3: tur
fineweb2: tur_Latn
alphabet: abcçdefgğhıijklmnoöprsştuüvyz
marks: ".,\"'“”‘’«»"
dotless_i: true
ordinal_dot: true
abbreviations: av. bkz. doç. dr. örn. prof. sn. vb. yy.

stop_words: >
  acaba ama ancak artık aslında az bana bazı belki ben beni benim beri bile bir biraz birçok biri
  birkaç biz bize bizi bizim böyle bu buna bunda bundan bunlar bunu bunun burada bütün çok çünkü da
  daha de değil diğer diye dolayı eğer en fakat gibi göre hangi hatta hem hep hepsi her hiç için
  idi ile ise işte kadar karşı kendi kendisi ki kim mı mi mu mü nasıl ne neden nerede niçin o olan
  olarak oldu olduğu ona ondan onlar onları onların onu onun orada önce öyle rağmen sadece sana sen
  seni senin siz size sizin sonra şey şöyle şu şunu tarafından tüm üzere var ve veya ya yani yine
  yok zaten

phrases:
  answer: ["Cevap:", "Yanıt:"]
  question: ["Soru:"]
  options: ["Seçenekler:"]
  first_part: [Başlangıç, Baş]
  last_part: [Bitiş, Son]

instructions:
  char_count:
    - Metinde boşluklar hariç kaç karakter var?
    - Karakterleri boşluklar hariç say.
  char_count.spaces:
    - Metinde boşluklar dahil kaç karakter var?
    - Karakterleri boşluklar dahil say.
  masked_char:
    - Bazı harfler gizlendi. Metnin tamamını yaz.
    - Gizlenen harfleri tamamla.
  space:
    - Boşluklar silindi. Metni boşluklarıyla yaz.
    - Metnin sözcüklerini yeniden ayır.
  typo:
    - Bazı harfler yanlış. Metni doğru yaz.
    - Yazım hatalarını düzelt.
  last:
    - İki sondan hangisi metne ait?
    - Son cümleyi tamamlayan seçeneği seç.
  masked_word:
    - Bazı sözcükler gizlendi. Metnin tamamını yaz.
    - Gizlenen sözcükleri tamamla.
  random:
    - Bazı sözcükler değiştirildi. Metni eski hâliyle yaz.
    - Uymayan sözcüklerin yerine doğrularını koy.
  shuffle:
    - Bazı sözcükler yer değiştirdi. Metni eski hâliyle yaz.
    - Sözcük sırasını düzelt.
  token_type.content:
    - Metinde kaç içerik sözcüğü var?
    - İçerik sözcüklerini say.
  token_type.stop:
    - Metinde kaç işlev sözcüğü var?
    - İşlev sözcüklerini say.
  token_type.number:
    - Metinde rakamla yazılmış kaç sayı var?
    - Rakamla yazılmış sayıları say.
  token_type.punctuation:
    - Metinde kaç noktalama işareti var?
    - Noktalama işaretlerini say.
  deletion.intruder:
    - Bir cümle başka bir metinden alındı. Yalnız onu yaz.
    - Hangi cümle metne ait değil?
  deletion.original:
    - Bir cümle metne ait değil. Metni o cümle olmadan yaz.
    - Yabancı cümleyi metinden çıkar.
  reordering:
    - Cümlelerin sırası karıştı. Metni eski hâliyle yaz.
    - Cümleleri doğru sıraya koy.
  fill_middle:
    - İki parçanın arasındaki bölümü yaz.
    - Metnin ortası eksik. Onu tamamla.
  half:
    - Metnin ikinci yarısını yaz.
    - Metin yarıda kesiliyor. Devamını yaz.
  one:
    - Bu sözcükle başlayan bir metin yaz.
    - Yalnız ilk sözcük kaldı. Metnin tamamını yaz.
  punctuation:
    - Noktalama işaretlerini ve büyük harfleri geri koy.
    - Metni noktalayarak yaz.

sample:
  - >-
    İstanbul'dan kalkan 3. vapur 212 yolcu taşıyordu. “Işıklar neden söndü?” diye sordu bir çocuk.
    İşte bunu kimse bilmiyordu. Irmağın üstünde sis vardı ve martılar hâlâ uyuyordu.
  - >-
    Maya için ılık su, un vb. şeyler gerekir. İki bardak unu 3,5 kaşık yağ ile karıştırın. Hamur
    👩‍🍳 bir saat dinlenmeli. Sonra onu sıcak fırında pişirin.
