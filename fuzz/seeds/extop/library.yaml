gfx1100:
  Softmax:
    S:
      - &entry {func_name: softmax, io_type: S, num_workitems: 256, co_path: extop_gfx1100.co, debug: false}
gfx90a:
  AMax:
    H: [*entry]
