manifest: 1
heddle: "0.1.0"
abi: 3
arch: sm_75
entries:
  - name: "centered"
    parameters:
      - {scalar: i64, rank: 1, declaration: "xs: [n]i64"}
    results:
      - {scalar: i64, rank: 2, declaration: "[?][?]i64"}
kernels:
  - {name: kernel_centered_map_1, threads: 64, can_fail: false}
  - {name: kernel_centered_warp_team_3, threads: 128, can_fail: false}
  - {name: kernel_centered_block_team_4, threads: 64, can_fail: false}
  - {name: kernel_centered_reduce_by_thread_5, threads: 128, can_fail: false}
  - {name: kernel_centered_reduce_by_group_6, threads: 64, can_fail: false}
  - {name: kernel_centered_reduce_7, threads: 64, can_fail: false}
  - {name: kernel_centered_map_8, threads: 64, can_fail: false}
  - {name: kernel_heddle_copy_2d_b64x2, threads: 256, can_fail: false}
  - {name: kernel_heddle_copy_2d_b64x1, threads: 256, can_fail: false}
tuning:
  compile_time:
    scan: single-pass
    versions: all
    deterministic: off
    block_size: 64
    items_per_thread: 2
  launch_time:
    - "map_3_9.thread_from"
    - "map_3_9.team_from"
    - "team.blocks_from"
    - "team.warp_width"
    - "reduce.blocks"
