def centre (xs: [][][]f32) = map (map (\row -> let sum = f32.sum row in map (\x -> x - sum) row)) xs

def sizes_first (b: i64) (n: i64) (d: i64) (xs: [b][n][d]f32) = centre xs

def batch_of_one (xs: [1][][768]f32) = centre xs

def layer_norm_backward [n][d] (gs: [n][d]f32) (xs: [n][d]f32) (ws: [d]f32)
                               (means: [n]f32) (scales: [n]f32) =
  let normed = map3 (\row mean scale -> map (\x -> (x - mean) * scale) row) xs means scales
  let input g hs scale =
    let weighted = map2 (*) g ws
    let slope = f32.sum (map2 (*) weighted hs) / f32.i64 d
    let offset = f32.sum weighted / f32.i64 d
    in map2 (\a h -> (a - (h * slope + offset)) * scale) weighted hs
  let column_sums (rows: [n][d]f32) = map f32.sum (transpose rows)
  in (map3 input gs normed scales, column_sums (map2 (map2 (*)) gs normed), column_sums gs)

def embedding_backward [n][d] (words: i64) (ids: [n]i64) (gs: [n][d]f32) =
  hist (map2 (+)) (replicate d 0) words ids gs
