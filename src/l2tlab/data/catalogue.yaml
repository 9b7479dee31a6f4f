# Corpora that a study can name. Each file is pinned by the sha256 of its bytes.
childrens_books:
  text_split: book
  text_bytes: 23700000
  licence: public domain in the United States; the collection states none of its own
  citation: >-
    Čermáková, Mahlberg and Wiegand (2017). ChiLit, a corpus of children's literature, from texts of
    Project Gutenberg. 69 of its books.
  base_url: https://raw.githubusercontent.com/mahlberg-lab/corpora/64b4590bb73c24ba8994bc23f700a36a1c78866c/ChiLit/
  files:
    alice.txt: 4481c8505f68b0eecec463740ea6725e360cd985a3ec899e2d3afa0bb9f2537c
    alone.txt: 288fb980552649c35f3375c48e2bb4bb0e3c979beb334985d3e0e2110fcaf7a9
    amulet.txt: 8bf9d3a07bf976d0b02eb770be3f55e627112ac1e5655dee41c0afd27193ef75
    beauty.txt: dea6ab21e590cf0bc8f9b72a4b5de3cbb5f91b638b4eef9a82aaaa8d8463416d
    brass.txt: c78b459f8333edf127c3303f2a99c55ab947cf345d841e5792b059781e24fcae
    bunny.txt: d95458da3c7aaa72dc5a3972bcedcf4a4d1fea23da308b43e118d9fc37774ef6
    canada.txt: 86c3d8f0dea9de3ee0d794e05672f03336f979545ef227ec6b27efebf5cd9088
    carved.txt: b128b87901c09c8237dd730eea25d748c34625e2aebce8d9dff3f1fae8f41386
    clive.txt: cafaaff9f24c395c40c69e0ffc153d576eb0a94c2528bb0f089ce7694956d97d
    coral.txt: da48186b33244c550d9407862aec09fcf67955bad349d650a369092526b35f01
    crofton.txt: a0321dcf043b20c2932027216c2eed23ea78bf8663dbd40544e6f3009d2ad554
    cuckoo.txt: b621cadd4333cef9e27057c4e48820728ce5dde012ad59bad8b4794c253c92f2
    daisy.txt: f1d9d84314b4b089f66cdebb2a0cd1fd638fb57c0e1e38cdb5480a2475e17299
    dominics.txt: d1884ee7c0a08aab46cb5d582e28325216aa1d644ef30be812b41338b1b18c24
    dove.txt: 61a45e7e2b31b5c1ff7b3eba1de1fb0279824d07557ee5314d1e0607c0fb386e
    dragons.txt: 4cedc7c89ddd8c1a0900478f2c0f3474da711129e67d74d5f9a5b25097f62988
    dreamdays.txt: 33f6dda486e4f07a5605cd9f910ec1b94a6acd2fee4e878eb3ea2e92a1f4319a
    duke.txt: 24f4248a051dd89593e999b1947da1a1837e2ca5257aaab7a6f42ac4edebaabc
    eric.txt: aca1c8dcb3013ce500c4e5deafa8f0ed0c559046fb097391dcec1d0e2c0d201f
    fiord.txt: e16ba942f91bd9b9d634b21c4178fe122176a9e6b5b9a7fae8ae710cb7804cf7
    five.txt: 152a5bc9e92879cf380d0b7774ea2afad8194ef2fffabebc8b809bfc2b3848cf
    flopsy.txt: 72562754988258cd75facdee81f851a9ddbc5f8225c5fb9d67a0992beb31d86f
    forest.txt: cb9275d1a3a2fa062b2d807d4a30d825f5ebd7cb652659e62f77b7f158ed8dfb
    girls.txt: db2fbffd301f4682ab360bc0e33daeb36876316ed46aa7ae8c1d7eb4a235fb40
    glass.txt: bd4e7a99e6a91248e6c8d06ea5e333f4581946066fcd9ab3c8b44c167f68b86d
    goldenage.txt: bc11ddaff8b746b6a6960b6928dc66da1dd58960f96d9ac036cd6af59cdada74
    holiday.txt: fc5cc76fe8bf5cc60e3b22f4823ab827a8dbc7ed485f2787978ea2c642a91f8b
    howwhy.txt: 54ddc98d57b5e09e513c49a2018937697e22d7131809f1daed48ff9ee4d09459
    jackanapes.txt: adcf26029c5b72eabb4717febf7f4f0da85a71f1d148cc5679f33ab320f6c494
    jemima.txt: f06fa2c1f0c9432ba7af317c5c523a5b01efbf0bf22971efa0d49f3db3429a13
    jessica.txt: 443069bd6b20d9a55205ddab4744029d507ccaaa066d7ad1cfa00d0ff6fe76fe
    jungle.txt: c608c6103eddb8926bb24fab1b329fe0dfb3a5c2a31e09fa3b258fd87c7e4525
    kidnap.txt: 2e58e5f5da81007006bc133bba36ccdd6b46081e42c3bf89cd3987ab524152dc
    leila.txt: 946df96cb91ab71fb075223daa309f72ef67924ec2d81f8ff4c3b906b34154b4
    masterman.txt: fcee3412323bf4198245acfba0d41b5c9a835c0467e0256b5845b5a074d6b158
    meg.txt: ef498c2cad205ecdd25001fbe5af9139d6366070538240796fdf7ce96de8ca02
    mice.txt: e0a480f34f8887047b2ab98c7142280fc04ff5e2a68fdbc01ae38a78e0e95a41
    moonfleet.txt: 6866c3b7a1c6d7b42c5c5cacb0d557991f44e0c99406e32567eaa61f55c86eef
    mopsa.txt: 788e9dffb17943b163f5204b465ce1d0fd94339ab50e965e75d8a4ed430242da
    overtheway.txt: 82029ac37196b61681fe04fcb19178c73ced04b2787c88aa19a245c056d1c2f1
    peasant.txt: 4af2c9d670a140d78921e5bee7623a76c9cd07eee104d4447813165ebca52132
    prigio.txt: 725c013661bb89d3770e0c9b01a399727c8c754b0b30ddc7132668cf07e5c7e5
    prince.txt: 5fa58ee5210a49b0dcf2c753cf7bb5c9000c43bd47c6fc02fab1959981b1bf27
    princess.txt: 98de27689f2b85d4ccee5303735d6118baaec2758dc60095288b4b3d8eb3c124
    quatermain.txt: a972a3a8cb50c4af665ff27346ea449492108363467600990d8350ffc5010805
    rabbit.txt: 9eeb031ebd060679c2d3ad2e3d3772aee6af51cbeedc81124af96bbc37c9de5e
    railway.txt: b61f5d0e5d371535e58bf787ac65c3659378866a9cde1c4b7251475ee8451c53
    redclyffe.txt: fb67e50d7492cd43ed471e1e331a2cb808163d8d554ce1c1b08becc71c9f857e
    rival.txt: 4c9f679ac4d3e2dc050d78a7f8560ee5fee2b0e70b138db6663cfc6ef02ca06f
    rose.txt: ac8888776c38ec362ccf1a25540c25b7408b300b3d55ea11847d7f26b4ec09d3
    secret.txt: f6d16ab2b0bd6060d54c196785c290658d26cc5084175b1fb7b486f32e8ef5b0
    seekers.txt: 5f6182e56c85e162b4f77af78f0d1d06a7697c8fa277c284eb1c7b5fc34bf8b0
    settlers.txt: de09ce375b837a7876093f0435b25b39ded5c69368675263b79b4b99dbb26a04
    solomons.txt: 8eebc5ca3d2dee22cc16be8755b6d102566c2e1f47b3c1143f1482d8ce3800e8
    squirrel.txt: 0d4e56e39bffc1fdd4bef5f4f339e4b3badf5af0a62671b0c8f520938bf0e197
    stalky.txt: 8f4a8f6a6404f357efdd4791d2a41b480491102b8c7c1190ad569e4754c31b30
    stiria.txt: 2c00b05be7c15f6edc4a01f86720ffb78f3a9277da681a1c4d1cd5dfec4120b9
    tapestry.txt: 722fc56b30c78e57877bbc38b04e04e3a9a5afb61494273f08393f902933abb9
    toadylion.txt: 610f1f5e48b3c04832933662132fa4f6d4984d15768ee9fcc60435484af6eaca
    tombrown.txt: c579851fb9896c0423c62ceee4f9470cfc52e0b8d4b77ccd23fbbe33ac5ed531
    treasure.txt: b1464c74763adc9727216ea0753faa56cfc441ac3e61f5e5704ace597f37e8ab
    unlikely.txt: 71bfda34ba6901a02b653a5a9f6469c7aced19112b801e8c83a4a69f3fd2721d
    vice.txt: b471c217115899d9d1b203a180e6d152d9acb36cbcbfdda3ecc5e05e221f465e
    wallypug.txt: fed5b1621a940ebdd1ecc0a357f8c03e9b4f2605f508979f4b8b2fa14adc3895
    water.txt: 2b3d399a84e545fc96d9b3bde4813f70bb788bc8e1282576b68871f590a915cc
    willows.txt: 2a110fa9e7ff25bd172c0d58a9f69fd94d4c8a8bab103db80fe6e27e31a38866
    wind.txt: e2deacd7ebbf4e5bfde758dee0fa78b3865c0915c1c761594dd98114da1fa5d7
    winning.txt: 8ee4f7049565269e1305ba562d18d1343cd640e5a87f264f56d7a7f8d13a4529
    woodmagic.txt: ab27143f724305c8ae15462cffc61ae37ac20352a64c71b6100da5901af5ee52
babylm_10m:
  text_split: passage
  text_bytes: 54400000
  licence: each part keeps the terms of its source, which for CHILDES are CC BY-NC-SA 3.0
  citation: >-
    Choshen et al. (2026). BabyLM Turns 4. arXiv:2602.20092. The corpus of 10M words.
  base_url: https://huggingface.co/datasets/BabyLM-community/BabyLM-2026-Strict-Small/resolve/c92ab16b4f08858304b0815706065b3354d8fc0a/
  files:
    bnc_spoken.train.txt: 8f3042f4104cf356052fda784682d8e8170fd1fd8c795a1c3e172f9eb2ebfa3c
    childes.train.txt: c898c0a44f4380ce7a66766acd01e70eebbbd9410a1701ddf89452ea6f5aea45
    gutenberg.train.txt: 4ddcf5774a7947293ceb56dc76774f553b534231e7ac636c071559229cf2cb9b
    open_subtitles.train.txt: 9b21adecf57dd97f611d9442a2f993d2f843278eb24fc98f4165322c1ba5670a
    simple_wiki.train.txt: 0ac614aa069ea3908c07c9755bf80bb500d4cee15cd972e9f93cccf89639e9a7
    switchboard.train.txt: 89c99649777be2f76f5054e9f1aa364b7e1a62844e219fe810205be6d99399b5
babylm_100m:
  text_split: passage
  text_bytes: 543300000
  licence: each part keeps the terms of its source, which for CHILDES are CC BY-NC-SA 3.0
  citation: >-
    Choshen et al. (2026). BabyLM Turns 4. arXiv:2602.20092. The corpus of 100M words.
  base_url: https://huggingface.co/datasets/BabyLM-community/BabyLM-2026-Strict/resolve/9e57baaaa91ac3c638746be14d1d5fa6c789f4cf/
  files:
    bnc_spoken.train.txt: 4f6cc76f656d5666941852196e35fb5f060bcbb8abebb0b70fe17c3802428a0c
    childes.train.txt: d6c0e39e2c283bfa5489cde80031a4fb9237ca8065a8301580df10e3b6843a98
    gutenberg.train.txt: ee404a84c2f42e0cd52bdaa0366cf398328be1b038ede33d07851f69ea1c2837
    open_subtitles.train.txt: 9aa48a9448ce6450238868537e4aab43065cca5dae94c948a189e5b802911929
    simple_wiki.train.txt: b7cd8fd945d3986c673bf92fa28df44bf8e4ea655c37c2cacd97cdd8a9146cf2
    switchboard.train.txt: 2cb1ed1b47300893b29254081830899c80ac174278b1c1abcade2887821265b1
# These two have about as many words and are spelt alike, and have an utterance or a sentence in each row.
speech_sample:
  text_bytes: 1450000
  licence: CC BY-NC-SA 3.0; TalkBank also asks those who use CHILDES to register, and to cite it
  citation: >-
    Padovani, Jumelet, Matusevych and Bisazza (2025). Child-Directed Language Does Not Consistently
    Boost Syntax Learning in Language Models. Their validation set of child-directed speech, from
    AO-CHILDES (Huebner and Willits 2021) and CHILDES (MacWhinney 2000).
  base_url: https://raw.githubusercontent.com/fpadovani/childes_vs_wiki/e82531187dad58b86c2ce85d9b6b023b8f116499/dataset/english/random/
  files:
    validation_in_context.csv: ee8aa529d0af3ed07c9f8e3b278bbca308a25314dbe0370012b9090eb79dce59
wikipedia_sample:
  text_bytes: 2170000
  licence: CC BY-SA
  citation: >-
    Padovani, Jumelet, Matusevych and Bisazza (2025). Child-Directed Language Does Not Consistently
    Boost Syntax Learning in Language Models. Their validation set of sentences by Wikipedia's
    contributors.
  base_url: https://raw.githubusercontent.com/fpadovani/childes_vs_wiki/e82531187dad58b86c2ce85d9b6b023b8f116499/dataset/english/wikipedia/
  files:
    validation.csv: 8e6440ff0e7df6ab29756a22f9b0f20de269f7af767c82637ebb50b37ecaf0d1
