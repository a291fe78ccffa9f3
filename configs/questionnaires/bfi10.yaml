# BFI-10 (Rammstedt and John, 2007). A minus marks a reversed item.
traits:
  extraversion: [-1, 6]
  agreeableness: [2, -7]
  conscientiousness: [-3, 8]
  neuroticism: [-4, 9]
  openness: [-5, 10]
