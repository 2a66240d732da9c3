# Reads weights, then samples, and fails below the minimum accuracy.
NR == 1 { a = $1; b = $2; next }
{ right += (a * $1 + b * $2 > 0) == $3 }
END {
	accuracy = right / (NR - 1)
	printf "Accuracy: **%.3f**\n", accuracy >> ENVIRON["GITHUB_STEP_SUMMARY"]
	printf "accuracy %.3f on %d samples\n", accuracy, NR - 1
	if (accuracy < minimum) {
		printf "::error file=model/train.awk::accuracy %.3f is below %s\n", accuracy, minimum
		exit 1
	}
}
