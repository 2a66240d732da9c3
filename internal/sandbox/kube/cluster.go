// Package kube is the executor that runs each job in a Kubernetes pod of its own, which shares no volume with the runner.
package kube

import (
	"baton/internal/base/once"
	"baton/internal/sandbox"
	"baton/internal/sandbox/inject"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

const (
	// requestTimeout bounds a request that is no stream.
	requestTimeout = 20 * time.Second
	// retryPause is the pause before a request or a stream is repeated.
	retryPause = time.Second / 2
)

// Config is how a runner's jobs become pods.
type Config struct {
	// Namespace defaults to that of the kubeconfig's context, or of the runner's own pod.
	Namespace string
	Templates Templates
	// Image is for a job that names none, and whose template has none.
	Image string
	// AgentImage, if set, has this version of Baton, which then need not be sent to each pod.
	// Agent means what it does in docker.Config.
	AgentImage, Agent string
	// PendingTimeout is how long a pod may take to start.
	PendingTimeout time.Duration
	// Runner marks the pods, so that a later runner of that name can remove what this one leaves.
	Runner string
	// Env is added to each step's.
	Env []string
	// ToolsDir is a folder of this process's own, for the programs that it sends to pods.
	ToolsDir string
}

// Cluster is a connection to one namespace of a cluster. It is safe for concurrent use.
type Cluster struct {
	Config
	access  *rest.Config
	client  *rest.RESTClient
	codec   runtime.ParameterCodec
	bundles once.Group[string, inject.Bundle]
}

// Connect finds the cluster as kubectl does. It sends nothing.
func Connect(config Config) (*Cluster, error) {
	if err := sandbox.RefuseWindows(); err != nil {
		return nil, err
	}
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // Each failure that it would log also comes back as an error.

	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	found := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	access, err := found.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no cluster to use; set KUBECONFIG, or run in a pod that has a service account")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	ownNamespace, _, err := found.Namespace()
	if err != nil {
		return nil, err
	}
	config.Namespace = cmp.Or(config.Namespace, ownNamespace)

	// The library's own scheme has every API group, which each start of Baton would pay for.
	scheme := runtime.NewScheme()
	if err := core.AddToScheme(scheme); err != nil {
		return nil, err
	}
	access.APIPath = "/api"
	access.GroupVersion = &core.SchemeGroupVersion
	access.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	access.UserAgent = "baton"
	access.QPS = 100
	access.Burst = 200
	access.WarningHandler = rest.NoWarnings{}
	client, err := rest.RESTClientFor(access)
	if err != nil {
		return nil, err
	}
	return &Cluster{Config: config, access: access, client: client, codec: runtime.NewParameterCodec(scheme)}, nil
}

// Check fails if the namespace does not exist, which listing its pods does not show, or if no pod may be made in it.
func (c *Cluster) Check(ctx context.Context) error {
	err := do(ctx, c.request(http.MethodPost, "pods", "").Param("dryRun", meta.DryRunAll).Body(&core.Pod{}), nil)
	if apierrors.IsNotFound(err) || lacksRight(err) {
		return err
	}
	return nil // Any other refusal is of the pod itself, which is empty.
}

// bundle places a program once, for all pods.
func (c *Cluster) bundle(ctx context.Context, program, name string) (inject.Bundle, error) {
	return c.bundles.Do(ctx, program, func() (inject.Bundle, error) {
		if err := os.MkdirAll(c.ToolsDir, 0o755); err != nil {
			return inject.Bundle{}, err
		}
		return inject.Place(context.WithoutCancel(ctx), program, name, c.ToolsDir)
	})
}
