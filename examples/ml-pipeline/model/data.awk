# Prints "x y label" for two noisy classes. Its own generator gives every awk the same data.
function uniform() { seed = seed * 16807 % 2147483647; return seed / 2147483647 * 2 - 1 }
BEGIN {
	for (i = 0; i < samples; i++) {
		x = uniform(); y = uniform(); noise = uniform() * 0.4
		printf "%.4f %.4f %d\n", x, y, (2 * x - y + noise > 0)
	}
}
