# Data sets that a built-in evaluation reads. Each file is pinned by the sha256 of its bytes.
syntaxgym:  # the 31 suites of the authors' score
  licence: MIT
  citation: >-
    Hu, Gauthier, Qian, Wilcox and Levy (2020). A Systematic Assessment of Syntactic Generalization
    in Neural Language Models. ACL.
  base_url: https://raw.githubusercontent.com/cpllab/syntactic-generalization/43f1f86b746254406dafc89bd17b9d4976607ef6/test_suites/json/
  files:
    center_embed.json: cc8b60e34eff4ec723a295d0378af07cceaf9bdccddd5a9508a1284e40d3390c
    center_embed_mod.json: 9688aebd2c4a8ff68ca25873fb9039304e3c70996488b74ffb69681dd236e8d7
    cleft.json: b6e19bedec743fc8af079638d145e4af224efa4d671e403d2d7ff4a395d10713
    cleft_modifier.json: d9823123e538ea8d3150c7f584881e1e7137339e9a136077d033c7cd5ae4f2a3
    fgd_hierarchy.json: ed5ddf73c04fc0bf577f6fcd4aef62b660b01c4fecb5b69216b1164128924693
    fgd_object.json: 64045162cd8158f07bcf9efc9b2ba9ad60324009f71bae8d58bb9a841e72eee5
    fgd_pp.json: 8baa56588f01f9807d465d910159ad0c89829a211088de88d8a9d2cb4df574ff
    fgd_subject.json: bb641e69be1e4ad4d4077ceeb5fd86c87fcd1df69795b8654702bf7746386746
    mvrr.json: 5201adc7f9019caffc0bc54ca2d71db601f187d5a0dce55df0e90fd5592b2581
    mvrr_mod.json: e6f7cea18cd1b5d22faaae0f2f9a08fecab53665dfc2926fabb1c6841637d2d2
    npi_orc_any.json: 96f6bd4ab779633f4837132d2a17d89568e46b154a7052636da208ac360f7685
    npi_orc_ever.json: 7c69bb7c2d01df8107a650703ab12dfb900a09afb2d8e9c54da8ac82eaefd99d
    npi_src_any.json: 3ce002cc8a88beb0012dba511fff56edb60c58b5934275dbf4f8d36274505f75
    npi_src_ever.json: cd7735f62dc7a301e0c48c825fb93b1824add388c7337954971f7da4bc2523f2
    npz_ambig.json: 2b46dd51f5985e62527e59e7f536656e28f462e33de9e3459cd635f73d5ca5e3
    npz_ambig_mod.json: 3cac79834de52d9cc4ff9b3ab0c8c8160cd9d602f1be2e503b6b622a4a2a582a
    npz_obj.json: 6852eddee888fce984dbe7734f90bfccd185e8b4d11affb8141434d5362b5cb6
    npz_obj_mod.json: 2c7d32dbf0167750510b6d7c30788665537210246024b30d9aa6545228ecb3bc
    number_orc.json: b5c96cb8ed8306cc2c90f3bb65a4ba1c4d27c004bdb34855bfc7ec2973c934ac
    number_prep.json: 5c6a54fa244df2962b0700a2a6d6e03b8c0db8a1482cccfe64d16d01f8b3eeca
    number_src.json: 8c3a1db336d275fe7d10dac418450f83fc40c5456e94beb3a547ce314753f6df
    reflexive_orc_fem.json: d18ce6a3a970b1356721ed8415e400b89020b5e0d76a3017d6be28689404b7b7
    reflexive_orc_masc.json: 03d31c93a4225e94decf38fe0c28cd01e869da2f209ae1ef7fb1d5c310323e7c
    reflexive_prep_fem.json: e192369294f0780b1133349ec3d9a75532b0bce310ae50ddab9b2e2d394137e9
    reflexive_prep_masc.json: 81934e17431b72a553ab3a501471cb0b0eaa101ca7f78799abc48905a21f16ca
    reflexive_src_fem.json: 4e821bfd260762d996a72989fa350e64802e4f22e2188c0d5f58abcce2160a58
    reflexive_src_masc.json: 645ef6786dc63433c407de9d0085233df3b212579bef7b04f6e20493d37ec312
    subordination.json: 065fc960d7346cd96f152c389c36816bf330b415661319e7dc6022ff610855b4
    subordination_orc-orc.json: 91232f6eb5247b5fdccb399af642eb86411e099db2ba91b45b434401326a3497
    subordination_pp-pp.json: e9eb380ba720048c4b6a503c23ccef2680db55bdd4093b41afb0d281ae0bb912
    subordination_src-src.json: f0b84b08402fbde49b9e2ae07db0a3e663ff149a4dcffc4c8c931ef8bbc843a5
natural_stories:
  licence: CC BY-NC-SA 4.0
  citation: >-
    Futrell, Gibson, Tily, Blank, Vishnevetsky, Piantadosi and Fedorenko (2021). The Natural Stories
    corpus. Language Resources and Evaluation 55.
  base_url: https://raw.githubusercontent.com/languageMIT/naturalstories/4700daad696e942f5aba23c957a7423d0de66612/naturalstories_RTS/
  files:
    processed_wordinfo.tsv: 047d2a0b84eff99d90535d1517f7fa7d466b81fbd60e990f2f08caac04d8aa56
