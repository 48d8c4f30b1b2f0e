-- Futhark's sorts are in a package of their own, so CUB is the peer for those.
def positives (xs: []i32) = filter (> 0) xs
