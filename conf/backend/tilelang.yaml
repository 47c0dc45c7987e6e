name: tilelang
