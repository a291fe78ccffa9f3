# Mini-IPIP (Donnellan, Oswald, Baird and Lucas, 2006), in the order of its appendix. A minus marks a reversed item.
traits:
  extraversion: [1, -6, 11, -16]
  agreeableness: [2, -7, 12, -17]
  conscientiousness: [3, -8, 13, -18]
  neuroticism: [4, -9, 14, -19]
  openness: [5, -10, -15, -20]
