package logstore

import (
	"baton/internal/base/weighed"
	"baton/internal/storage/blob"
	"context"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// spanBudget bounds what is kept unpacked for all readers together.
	spanBudget = 32 << 20
	// maxUnpacking is how many blobs are read at once.
	maxUnpacking = 4
)

// spans unpacks blobs. A span is all of a blob or, of one that is larger than they are now made, maxBlob bytes.
type spans struct {
	blobs blob.Store
	cache *weighed.Cache[spanKey, []byte]
	// decoders holds those that are not in use. One that has never been used is nil.
	decoders chan *zstd.Decoder
}

type spanKey struct{ lease, start int64 }

func newSpans(blobs blob.Store) *spans {
	weigh := func(span []byte) int64 { return int64(len(span)) }
	s := &spans{
		blobs:    blobs,
		cache:    weighed.New[spanKey](spanBudget, weigh),
		decoders: make(chan *zstd.Decoder, maxUnpacking),
	}
	for range maxUnpacking {
		s.decoders <- nil
	}
	return s
}

// from returns a packed part's bytes from an offset of its log up to the end of their span.
// The caller must neither change them nor keep them.
func (s *spans) from(ctx context.Context, l Log, p part, offset int64) ([]byte, error) {
	key := spanKey{lease: l.Lease, start: offset - (offset-p.start)%maxBlob}
	if span, found := s.cache.Get(key); found {
		return span[offset-key.start:], nil
	}

	var decoder *zstd.Decoder
	select {
	case decoder = <-s.decoders:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if decoder == nil {
		decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // It cannot fail with this option.
	}
	defer func() { s.decoders <- decoder }()

	span, found := s.cache.Get(key) // Another reader may have unpacked it meanwhile.
	if !found {
		var err error
		span, err = s.unpack(ctx, decoder, l, p, key.start)
		if err != nil {
			return nil, err
		}
		s.cache.Put(key, span)
	}
	return span[offset-key.start:], nil
}

func (s *spans) unpack(ctx context.Context, decoder *zstd.Decoder, l Log, p part, start int64) ([]byte, error) {
	ctx, stop := context.WithTimeout(ctx, blobTimeout)
	defer stop()
	file, err := s.blobs.Open(ctx, l.key(p))
	if err != nil {
		return nil, err
	}
	defer file.Close()

	if err := decoder.Reset(file); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, decoder, start-p.start); err != nil {
		return nil, err
	}
	span := make([]byte, min(p.end-start, maxBlob))
	_, err = io.ReadFull(decoder, span)
	return span, err
}
