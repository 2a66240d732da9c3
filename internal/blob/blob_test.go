package blob_test

import (
	"baton/internal/blob"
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

func TestAFailedPutLeavesWhatWasThere(t *testing.T) {
	ctx, disk := t.Context(), blob.Disk(t.TempDir())
	if _, err := disk.Put(ctx, "a/b", strings.NewReader("first")); err != nil {
		t.Fatal(err)
	}
	_, err := disk.Put(ctx, "a/b", io.MultiReader(strings.NewReader("a longer second"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if sizes, _ := disk.List(ctx, "a"); err == nil || len(sizes) != 1 || sizes["b"] != 5 {
		t.Errorf("%v, %v", sizes, err)
	}
	deleteErr := disk.DeleteAll(ctx, "a")
	if _, err := disk.Open(ctx, "a/b"); deleteErr != nil || !errors.Is(err, fs.ErrNotExist) {
		t.Error(deleteErr, err)
	}
	if _, err := disk.Put(ctx, "../out", strings.NewReader("")); err == nil {
		t.Error("a key led out of the store")
	}
}

func TestAnObjectReadsAsItsPartsJoined(t *testing.T) {
	ctx, object := t.Context(), blob.Object{Store: blob.Disk(t.TempDir()), Folder: "o"}
	testenv.Property(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.StringMatching(`[a-z]{0,9}`), 0, 4).Draw(t, "parts")
		var names []string
		for i, part := range parts {
			names = append(names, fmt.Sprint(9-i))
			if _, err := object.PutPart(ctx, names[i], strings.NewReader(part)); err != nil {
				t.Fatal(err)
			}
		}
		assembleErr := object.Assemble(ctx, names)
		reader, err := object.Open(ctx)
		if err != nil || assembleErr != nil {
			t.Fatal(assembleErr, err)
		}
		defer reader.Close()
		if err := iotest.TestReader(reader.Section(), []byte(strings.Join(parts, ""))); err != nil {
			t.Fatal(err)
		}
	})
}
