version: 1
device: 'ptxsim (simulated H100)'
tuning:
  block_size: 64
  items_per_thread: 2
  scan: single-pass
  versions: all
  map_3_9.thread_from: 10
  map_3_9.team_from: 2
  team.blocks_from: 32
  team.warp_width: 512
  reduce.blocks: 4
