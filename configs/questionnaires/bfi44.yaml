# The 44-item Big Five Inventory (John and Srivastava, 1999). A minus marks a reversed item.
traits:
  extraversion: [1, -6, 11, 16, -21, 26, -31, 36]
  agreeableness: [-2, 7, -12, 17, 22, -27, 32, -37, 42]
  conscientiousness: [3, -8, 13, -18, -23, 28, 33, 38, -43]
  neuroticism: [4, -9, 14, 19, -24, 29, -34, 39]
  openness: [5, 10, 15, 20, 25, 30, -35, 40, -41, 44]
