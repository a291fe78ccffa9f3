# The 50 IPIP Big Five markers (Goldberg, 1992). A minus marks a reversed item.
# The fourth scale is published as emotional stability; its signs are turned round here to give neuroticism.
traits:
  extraversion: [1, -6, 11, -16, 21, -26, 31, -36, 41, -46]
  agreeableness: [-2, 7, -12, 17, -22, 27, -32, 37, 42, 47]
  conscientiousness: [3, -8, 13, -18, 23, -28, 33, -38, 43, 48]
  neuroticism: [4, -9, 14, -19, 24, 29, 34, 39, 44, 49]
  openness: [5, -10, 15, -20, 25, -30, 35, 40, 45, 50]
# Headers may also count within each trait: E1 to E10, A1 to A10, and so on.
letters: {extraversion: E, agreeableness: A, conscientiousness: C, neuroticism: N, openness: O}
