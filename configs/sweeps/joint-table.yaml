# The joint paper's second and third tables: modalities by heads.
recipe: paper-joint
search: grid
table: true
space:
  modalities: [[audio], [face], [audio, face], [audio, face, text]]
  heads: [[big_five], [hexaco], [big_five, hexaco]]
