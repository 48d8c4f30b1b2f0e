def swaps [n] (xs: *[n]i32) (steps: i64) =
  loop ys = xs for i < steps do
    let j = n - 1 - i
    let (first, second) = (ys[i], ys[j])
    in ys with [i] = second with [j] = first

def next_row_if [n][m] (xs: *[n][m]i32) (steps: i64) =
  loop ys = xs for i < steps do if i < n then ys with [i + 1] = copy ys[i] else ys

def discounted [t][m] (rewards: [t][m]f32) =
  let (_, all) =
    loop (state, out) = (replicate m 0, copy rewards) for i < t do
      let next = map2 (\s r -> s * 0.5 + r) state rewards[i]
      in (next, out with [i] = next)
  in all

def descend (ps: []f32) (gs: []f32) = map2 (\p g -> p - 0.5 * g) ps gs

def many_tensors p0 g0 p1 g1 p2 g2 p3 g3 p4 g4 p5 g5 =
  (descend p0 g0, descend p1 g1, descend p2 g2, descend p3 g3, descend p4 g4, descend p5 g5)
