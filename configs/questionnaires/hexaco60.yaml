# HEXACO-60 (Ashton and Lee, 2009). A minus marks a reversed item.
traits:
  hexaco_honesty_humility: [6, -12, 18, -24, -30, 36, -42, -48, 54, -60]
  hexaco_emotionality: [5, 11, 17, 23, 29, -35, -41, 47, -53, -59]
  hexaco_extraversion: [4, -10, 16, 22, -28, 34, 40, -46, -52, 58]
  hexaco_agreeableness: [3, -9, -15, -21, 27, 33, 39, 45, 51, -57]
  hexaco_conscientiousness: [2, 8, -14, -20, -26, -32, 38, -44, 50, -56]
  hexaco_openness: [-1, 7, 13, -19, 25, -31, 37, 43, -49, -55]
