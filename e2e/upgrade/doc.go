// Package upgrade tests that what a released Baton wrote opens whole, that its runner works with a new server,
// and that an installation can move to PostgreSQL and S3.
package upgrade
