package database

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

const (
	// channel is the one on which the servers of a PostgreSQL database notify each other.
	channel = "baton"
	// wordsPerNotification keeps a notification within PostgreSQL's 8,000 bytes.
	wordsPerNotification = 200
)

// Announce sends a word to the other servers, if there are any, once the transaction is committed.
func (tx *Tx) Announce(word string) {
	if tx.writer.postgres != nil {
		tx.announced = append(tx.announced, word)
	}
}

// announce sends the words of a batch, each once. With SQLite there are none.
func (p *postgres) announce(frame *Tx, words []string) {
	slices.Sort(words)
	for some := range slices.Chunk(slices.Compact(words), wordsPerNotification) {
		frame.Exec(`SELECT pg_notify($1, $2)`, channel, p.self+" "+strings.Join(some, " "))
	}
}

// Listen passes on what the other servers announce, until ctx ends, the connection breaks or the primary changes.
func (db DB) Listen(ctx context.Context, hear func(word string)) error {
	p := db.writer.postgres
	ctx, stop := p.withinEra(ctx)
	defer stop()
	conn, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}

	for {
		heard, err := conn.WaitForNotification(ctx)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		sender, words, _ := strings.Cut(heard.Payload, " ")
		if sender == p.self {
			continue
		}
		for word := range strings.FieldsSeq(words) {
			hear(word)
		}
	}
}
