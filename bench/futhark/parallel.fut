def sums (xs: []i32) = scan (+) 0 xs

def suffix_sums (xs: [][]i32) (k: i64) =
  map (\row -> loop total = 0 for i < k do total + i32.sum row[i:]) xs

def part_sums [n][m] (xs: [n][m]i32) (k: i64) =
  map (\row -> let part = row[:m / k] in i32.sum (map (+ i32.sum part) part)) xs

def few_updates (xs: [][]i32) (k: i64) =
  map (\row -> loop ys = map (+ 1) row for i < k do ys with [i] = ys[i + 1]) xs

def logged (xs: [][]i32) (k: i64) =
  unzip (map (\row ->
                loop (ys, log) = (copy row, replicate k 0) for i < k do
                  let total = i32.sum ys
                  in (sums ys, if total > 0 then log with [i] = total else log))
             xs)

def sums_and_count [k][m] (xs: [k][m]i32) =
  reduce (\(p, u) (q, v) -> (map2 (+) p q, u + v)) (replicate m 0, 0i32) (zip xs (replicate k 1))

def cluster_totals [k][m] (xs: [k][m]i32) (clusters: [k]i64) =
  ( hist (map2 (+)) (replicate m 0) 10 clusters xs
  , hist (+) 0i32 10 clusters (replicate k 1)
  )

-- A small matrix is a tuple in Futhark. With arrays, Futhark's own scan has a race.
def matrix_products (xs: [][2][2]i32) =
  let times (a, b, c, d) (e, f, g, h) = (a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h)
  in map (\x -> (x[0, 0], x[0, 1], x[1, 0], x[1, 1])) xs
     |> scan times (1i32, 0, 0, 1)
     |> map (\(a, b, c, d) -> [[a, b], [c, d]])

def column_scans [n][m] (xs: [n][m]i32) = scan (map2 (+)) (replicate m 0) xs

def some_rows [n] (xs: [n][]i32) = map2 (\row r -> if r == 0 then i32.sum row else 0) xs (iota n)

def own_count [n] (xs: [n][]i32) = map2 (\row r -> loop row for _i < r + 2 do sums row) xs (iota n)

def until_small (xs: [][]i32) = map (\row -> loop row while i32.sum row > 100000 do map (/ 2) row) xs

def two_levels (offsets: []i64) (xs: []i32) =
  let squares x = i32.sum (tabulate (i64.i32 x) (\j -> i32.i64 (j * j)))
  in tabulate (length offsets - 1) (\i -> i32.sum (map squares xs[offsets[i]:offsets[i + 1]]))
