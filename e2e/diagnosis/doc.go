// Package diagnosis tests what Baton says about a failure: `baton explain`, baselines, gates, history,
// and the re-enactments in examples/.
package diagnosis
