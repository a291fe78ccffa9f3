"""Ridge regression, the neural network and their sum, behind one interface. Nothing here knows of Ray."""
