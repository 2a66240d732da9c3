package blob_test

import (
	"baton/internal/storage/blob"
	"baton/internal/testenv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestSuite(t *testing.T) {
	for name, open := range map[string]func(*testing.T) blob.Store{
		"disk": func(t *testing.T) blob.Store { return blob.Durable{Disk: blob.Disk(t.TempDir())} },
		"S3": func(t *testing.T) blob.Store {
			testenv.Slow(t)
			t.Setenv("AWS_ACCESS_KEY_ID", testenv.S3KeyID)
			t.Setenv("AWS_SECRET_ACCESS_KEY", testenv.S3Secret)
			bucket, err := blob.OpenS3(testenv.StartS3(t, "127.0.0.1"))
			if err != nil {
				t.Fatal(err)
			}
			return bucket
		},
	} {
		t.Run(name, func(t *testing.T) {
			blobs := open(t)
			t.Run("a failed put leaves what was there", func(t *testing.T) { testFailedPut(t, blobs) })
			t.Run("a folder holds only its own", func(t *testing.T) { testFolders(t, blobs) })
			t.Run("an object reads as its parts joined", func(t *testing.T) { testObjects(t, blobs) })
		})
	}
}

func testFailedPut(t *testing.T, blobs blob.Store) {
	ctx := t.Context()
	large := strings.Repeat("0123456789", 1_800_000)
	if size, err := blobs.Put(ctx, "a/b", strings.NewReader(large)); size != int64(len(large)) || err != nil {
		t.Fatal(size, err)
	}
	for _, start := range []string{"short", large + "more"} {
		broken := io.MultiReader(strings.NewReader(start), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := blobs.Put(ctx, "a/b", broken); err == nil {
			t.Errorf("a body that broke off after %d bytes was taken", len(start))
		}
	}
	file, err := blobs.Open(ctx, "a/b")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if kept, err := io.ReadAll(file); string(kept) != large {
		t.Error(len(kept), err)
	}
}

func testFolders(t *testing.T, blobs blob.Store) {
	ctx := t.Context()
	for _, key := range []string{"logs/1/a b+%.zst", "logs/1/deeper/c", "logs/12/d"} {
		if _, err := blobs.Put(ctx, key, strings.NewReader("12345")); err != nil {
			t.Fatal(err)
		}
	}
	if sizes, err := blobs.List(ctx, "logs/1"); len(sizes) != 1 || sizes["a b+%.zst"] != 5 {
		t.Error(sizes, err)
	}
	if err := errors.Join(blobs.DeleteAll(ctx, "logs/1"), blobs.DeleteAll(ctx, "logs/none")); err != nil {
		t.Error(err)
	}
	if _, err := blobs.Open(ctx, "logs/1/deeper/c"); !errors.Is(err, fs.ErrNotExist) {
		t.Error("a blob deep in a deleted folder is still there", err)
	}
	if beside, err := blobs.List(ctx, "logs/12"); len(beside) != 1 {
		t.Error(beside, err)
	}
	if _, err := blobs.Put(ctx, "../out", strings.NewReader("")); err == nil {
		t.Error("a key led out of the store")
	}
}

func testObjects(t *testing.T, blobs blob.Store) {
	ctx := t.Context()
	object := blob.Object{Store: blobs, Folder: "o"}
	testenv.Property(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.StringMatching(`[a-z]{0,9}`), 0, 4).Draw(t, "parts")
		var names []string
		for i, part := range parts {
			names = append(names, fmt.Sprint(9-i))
			if _, err := object.PutPart(ctx, names[i], strings.NewReader(part)); err != nil {
				t.Fatal(err)
			}
		}
		if err := object.Assemble(ctx, names); err != nil {
			t.Fatal(err)
		}
		reader, err := object.Open(ctx)
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		if err := iotest.TestReader(reader.Section(), []byte(strings.Join(parts, ""))); err != nil {
			t.Fatal(err)
		}
	})
}
