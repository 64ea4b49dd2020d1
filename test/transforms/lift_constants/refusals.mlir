// RUN: not nn-opt %s -p 'lift-constants{scope=global}' 2>&1 | filecheck %s

// CHECK: error: bad options for lift-constants{scope="global"}: {{.*}}main{{.*}}local
nn.func @main() {
  nn.return
}
