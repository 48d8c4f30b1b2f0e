def saxpy (a: f32) (xs: []f32) (ys: []f32) = map2 (\x y -> a * x + y) xs ys

def gelu (xs: []f32) =
  map (\x -> 0.5 * x * (1 + f32.tanh (0.7978845608 * (x + 0.044715 * (x * x * x))))) xs

def bias_add (xs: [][]f32) (bias: []f32) = map (map2 (+) bias) xs

def scale_rows (xs: [][]f32) (scales: []f32) = map2 (\row scale -> map (* scale) row) xs scales
