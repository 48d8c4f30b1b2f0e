-- Constants, functions that are not inlined, and units.

def squares = opaque (map (\i -> i * i) (iota (opaque 6)))

def total = i64.sum squares

#[noinline]
def (<*>) (i: i64) (u: ()) = (squares[i] + total, u)

#[noinline]
def twice (i: i64) = 2 * (i <*> ()).0

#[noinline]
def evens (xs: []i64) = filter (\x -> x % 2 == 0) xs

entry lookup (is: []i64) = map twice is

entry keep (xs: []i64) = evens (evens xs ++ squares)

entry units (xs: []i64) = length (filter (\(x, _) -> x > 1) (zip xs (map (\_ -> ()) xs)))

entry max' (x: i64) = i64.max x total

entry add (x: i64) = x + 1

#[noinline]
def bump (xs: *[]i64) (i: i64) : *[]i64 = xs with [i] = xs[i] + 1

entry consume (xs: *[]i64) = bump (bump xs 0) 1

def bumped = bump (iota 4) 2

entry consumed_constant (i: i64) = bumped[i]
