# BFI-2 (Soto and John, 2017). A minus marks a reversed item.
# Its negative emotionality is neuroticism here, and its open-mindedness openness.
traits:
  extraversion: [1, 6, -11, -16, 21, -26, -31, -36, 41, 46, -51, 56]
  agreeableness: [2, 7, -12, -17, -22, 27, 32, -37, -42, -47, 52, 57]
  conscientiousness: [-3, -8, 13, 18, -23, -28, 33, 38, 43, -48, 53, -58]
  neuroticism: [-4, -9, 14, 19, -24, -29, 34, 39, -44, -49, 54, 59]
  openness: [-5, 10, 15, 20, -25, -30, 35, 40, -45, -50, -55, 60]
