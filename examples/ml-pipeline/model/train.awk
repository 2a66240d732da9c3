# Fits a logistic regression by gradient descent, and writes weights.txt.
{ x[NR] = $1; y[NR] = $2; label[NR] = $3 }
END {
	for (epoch = 1; epoch <= epochs; epoch++) {
		da = db = loss = 0
		for (i = 1; i <= NR; i++) {
			p = 1 / (1 + exp(-(a * x[i] + b * y[i])))
			loss -= log(label[i] ? p : 1 - p)
			da += (p - label[i]) * x[i]; db += (p - label[i]) * y[i]
		}
		a -= rate * da / NR; b -= rate * db / NR
		if (epoch % 50 == 0) printf "epoch %d: loss %.4f\n", epoch, loss / NR
	}
	print a, b > "weights.txt"
}
