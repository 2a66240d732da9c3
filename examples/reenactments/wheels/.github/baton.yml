jobs:
  cpu: {memory: 256M}
