def dot (xs: []f32) (ys: []f32) = f32.sum (map2 (*) xs ys)

def linear [n][k][m] (xs: [n][k]f32) (ws: [m][k]f32) = map (\x -> map (dot x) ws) xs

def weight_gradient (gs: [][]f32) (xs: [][]f32) = linear (transpose gs) (transpose xs)

def two_layers (xs: [][]f32) (first: [][]f32) (second: [][]f32) = linear (linear xs first) second

def centred (xs: [][]f32) (ws: [][]f32) =
  map (\row -> let total = f32.sum row in map (\x -> x - total) row) (linear xs ws)

def nearest [k] (points: [][k]f32) (centres: [][k]f32) =
  let distance p c = f32.sum (map2 (\a b -> (a - b) * (a - b)) p c)
  in map (\p -> f32.minimum (map (distance p) centres)) points

def triangular [t] (tiles: [t][64][64]f32) =
  map2 (\tile i ->
          loop totals = replicate 64 (replicate 64 0) for b < i + 1 do
            map2 (map2 (+)) (linear tile tiles[b]) totals)
       tiles (iota t)

def experts (xs: [][]f32) (which: []i64) (wss: [][][]f32) =
  map2 (\x i -> map (dot x) wss[i]) xs which
