def at [h][w] (outside: f32) (plane: [h][w]f32) (i: i64) (j: i64) =
  if i >= 0 && i < h && j >= 0 && j < w then #[unsafe] plane[i, j] else outside

def patch outside plane i j = tabulate_2d 3 3 (\u v -> at outside plane (i + u - 1) (j + v - 1))

def convolve_nested [n][c][h][w][k] (xs: [n][c][h][w]f32) (filters: [k][c][3][3]f32) =
  let dot (p: [3][3]f32) (f: [3][3]f32) = f32.sum (map2 (\a b -> f32.sum (map2 (*) a b)) p f)
  in map (\image ->
            map (\filter ->
                   tabulate_2d h w (\i j ->
                     f32.sum (map2 (\plane f -> dot (patch 0 plane i j) f) image filter)))
                filters)
         xs

def pool_flat [n][c][h][w] (xs: [n][c][h][w]f32) =
  let (rows, columns) = ((h + 1) / 2, (w + 1) / 2)
  let top plane i j =
    loop most = -f32.inf for u < 3 do
      loop most for v < 3 do f32.max most (at (-f32.inf) plane (2 * i + u - 1) (2 * j + v - 1))
  in map (map (\plane -> tabulate_2d rows columns (top plane))) xs

def channels_flat (xs: [][][][]f32) = map (\x -> f32.sum (flatten_3d x)) (transpose xs)

def channels_nested (xs: [][][][]f32) =
  map (\x -> f32.sum (map (\plane -> f32.sum (flatten plane)) x)) (transpose xs)

def group_moments [n][s][c] (xs: [n][s][c]f32) (groups: i64) =
  let size = c * s / groups
  let moments (g: [size]f32) =
    let mean = f32.sum g / f32.i64 size
    in (mean, f32.sum (map (\x -> (x - mean) * (x - mean)) g) / f32.i64 size)
  let grouped image = unflatten (flatten (transpose image) :> [groups * size]f32)
  in unzip (map (\image -> unzip (map moments (grouped image))) xs)

def fours (xs: [][4]f32) = map (map (\x -> x + x)) xs

def turned (xs: [][][]u8) = transpose xs

def transposed (xs: [][]f32) = transpose xs
