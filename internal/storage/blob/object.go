package blob

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sort"
)

// ErrIncomplete means that a part which an object should have is missing.
var ErrIncomplete = errors.New("the upload is incomplete")

// Object is data that arrives in parts, in any order. The parts stay as they are and
// a manifest orders them, so completing an upload copies nothing.
type Object struct {
	Store  Store
	Folder string
}

type part struct {
	Name string `json:"name"`
	// End is the offset, in the object, of the byte after the part.
	End int64 `json:"end"`
}

// PutPart stores one part under a name that is safe in a key.
func (o Object) PutPart(ctx context.Context, name string, r io.Reader) (int64, error) {
	return o.Store.Put(ctx, o.Folder+"/parts/"+name, r)
}

// Parts returns the sizes of the stored parts, by name.
func (o Object) Parts(ctx context.Context) (map[string]int64, error) {
	return o.Store.List(ctx, o.Folder+"/parts")
}

// Assemble makes the object of the named parts, in that order.
func (o Object) Assemble(ctx context.Context, names []string) error {
	sizes, err := o.Parts(ctx)
	if err != nil {
		return err
	}
	parts := []part{}
	end := int64(0)
	for i, name := range names {
		size, stored := sizes[name]
		if !stored {
			return fmt.Errorf("%w: part %d was not uploaded", ErrIncomplete, i+1)
		}
		end += size
		parts = append(parts, part{Name: name, End: end})
	}

	manifest, err := json.Marshal(parts)
	if err != nil {
		return err
	}
	_, err = o.Store.Put(ctx, o.Folder+"/manifest", bytes.NewReader(manifest))
	return err
}

// Delete removes the object and its parts.
func (o Object) Delete(ctx context.Context) error { return o.Store.DeleteAll(ctx, o.Folder) }

// Open reads an assembled object.
func (o Object) Open(ctx context.Context) (*Reader, error) {
	manifest, err := o.Store.Open(ctx, o.Folder+"/manifest")
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	r := &Reader{open: func(name string) (io.ReadSeekCloser, error) { return o.Store.Open(ctx, o.Folder+"/parts/"+name) }}
	if err := json.NewDecoder(manifest).Decode(&r.parts); err != nil {
		return nil, fmt.Errorf("read the manifest of %s: %w", o.Folder, err)
	}
	return r, nil
}

// Reader reads an object at any offset, with one part open at a time. It is not safe for concurrent use.
type Reader struct {
	parts []part
	open  func(name string) (io.ReadSeekCloser, error)

	current io.ReadSeekCloser
	// position is where current stands, and end where it ends, in the object.
	position, end int64
}

// Size returns the object's length.
func (r *Reader) Size() int64 {
	if len(r.parts) == 0 {
		return 0
	}
	return r.parts[len(r.parts)-1].End
}

// Section returns the whole object as a stream that can seek.
func (r *Reader) Section() *io.SectionReader { return io.NewSectionReader(r, 0, r.Size()) }

// ReadAt implements io.ReaderAt. It is fastest when each read follows the one before.
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	total := 0
	for total < len(p) {
		at := offset + int64(total)
		if at >= r.Size() {
			return total, io.EOF
		}
		if r.current == nil || at != r.position || at == r.end {
			if err := r.moveTo(at); err != nil {
				return total, err
			}
		}

		wanted := int(min(int64(len(p)-total), r.end-at))
		n, err := io.ReadFull(r.current, p[total:total+wanted])
		total += n
		r.position = at + int64(n)
		if errors.Is(err, io.EOF) { // The part is shorter than the manifest says.
			return total, io.ErrUnexpectedEOF
		}
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// moveTo opens the part that holds an offset of the object, and seeks to that offset.
func (r *Reader) moveTo(offset int64) error {
	if err := r.Close(); err != nil {
		return err
	}
	i := sort.Search(len(r.parts), func(i int) bool { return r.parts[i].End > offset })
	next, err := r.open(r.parts[i].Name)
	if err != nil {
		return err
	}
	r.current = next
	r.position = offset
	r.end = r.parts[i].End

	start := int64(0)
	if i > 0 {
		start = r.parts[i-1].End
	}
	_, err = next.Seek(offset-start, io.SeekStart)
	return err
}

// Close releases the open part.
func (r *Reader) Close() error {
	current := r.current
	r.current = nil
	if current == nil {
		return nil
	}
	return current.Close()
}
