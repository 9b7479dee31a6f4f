result:
  download/dyck-e117ca1b8380:
  - [text]
  - [k g m l h l p P g l L G f F L H L M G K]
  - [b l L B m M i I p m b o O B l L d D M P]
  - [i k K l a A k K g h k l g G L K H G L I]
  download/shuffle_dyck-b3eee06f3316:
  - [text]
  - [k g m l h l p G M l L f c F L K H L P C]
  - [b l L B p m b o M l B P i O k l K I L L]
  - [i k I o O K k K g h k l g p G L H G K P]
version: 1
