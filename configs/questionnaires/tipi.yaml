# TIPI (Gosling, Rentfrow and Swann, 2003). A minus marks a reversed item.
# The fourth scale is published as emotional stability; its signs are turned round here to give neuroticism.
high: 7
traits:
  extraversion: [1, -6]
  agreeableness: [-2, 7]
  conscientiousness: [3, -8]
  neuroticism: [4, -9]
  openness: [5, -10]
