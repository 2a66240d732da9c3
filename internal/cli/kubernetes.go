package cli

import (
	"baton/internal/sandbox/kube"
	"errors"
	"time"

	"github.com/spf13/cobra"
)

// clusterFlags are those of --executor kubernetes.
type clusterFlags struct {
	kube.Config
	templates string
}

func (f *clusterFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Namespace, "namespace", "", "Kubernetes `NAMESPACE` for jobs' pods (default: that of the kubeconfig, or of this pod)")
	flags.StringVar(&f.templates, "pod-templates", "", "`FILE` that maps labels to pod templates")
	flags.StringVar(&f.AgentImage, "agent-image", "", "`IMAGE` of this Baton, from which pods get the agent; without it, it is sent to each")
	flags.DurationVar(&f.PendingTimeout, "pending-timeout", 6*time.Hour, "how long a pod may take to start")
}

// config is nil for any other executor.
func (f *clusterFlags) config(cmd *cobra.Command, executor string) (config *kube.Config, err error) {
	if executor != "kubernetes" {
		for _, name := range []string{"namespace", "pod-templates", "agent-image", "pending-timeout"} {
			if cmd.Flags().Changed(name) {
				return nil, errors.New("--" + name + " is for --executor kubernetes")
			}
		}
		return nil, nil
	}
	if f.PendingTimeout <= 0 {
		return nil, errors.New("--pending-timeout must be above 0")
	} else if f.templates != "" {
		f.Templates, err = kube.ReadTemplates(f.templates)
	}
	return &f.Config, err
}
