// Package trouble tests that trouble stays where it starts. In each test one run, job, origin or viewer misbehaves, while
// the server has 512 MB of memory and a second repository's job must pass.
package trouble
