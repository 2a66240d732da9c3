package database

import "time"

// LimitSilence shortens the time for which the writer waits for PostgreSQL's answer.
func (db DB) LimitSilence(limit time.Duration) { db.writer.postgres.maxSilence = limit }
